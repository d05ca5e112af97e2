"""Runs in `make test-kernels`, where the kernels are compiled for no particular CPU."""

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from llvmlite import ir

from boostgate.runtime import vectors
from boostgate.tree.grow import apply, grower
from boostgate.tree.predict import blocks, traversal
from tests.tree.plain import fit


@pytest.mark.skipif(numba.config.CPU_NAME != "generic", reason="needs NUMBA_CPU_NAME=generic")
def test_the_kernels_that_use_our_intrinsics_compile_for_aarch64():
    X = np.arange(40.0)[:, None]
    model = fit(X, np.sin(X[:, 0]))
    model.predict(X), model.predict_row(X[0])
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(opt=1)
    for kernel in (grower.grow_tree, apply._route, blocks.add_blocks, traversal.add_row):
        (compiled,) = kernel.overloads.values()
        module = compiled.library._get_module_for_linking().clone()
        assert "@llvm.x86." not in str(module)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        assert machine.emit_object(module)[18] == 183  # the ELF header's number for AArch64


@pytest.mark.parametrize("count", [16, 32])
def test_a_look_up_takes_one_instruction_for_sixteen_bytes_on_aarch64(count):
    table, places = (ir.VectorType(ir.IntType(8), n) for n in (16, count))
    function = ir.Function(ir.Module(), ir.FunctionType(places, [table, places]), "look_up")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(vectors._look_up_on_arm(builder, *function.args))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
    assert machine.emit_assembly(llvm.parse_assembly(str(function.module))).count("tbl") == count // 16
