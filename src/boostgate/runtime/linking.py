"""Compiles a function that only kernels call no further than to LLVM's intermediate form.

Numba optimises every function together with all its callees, and makes machine code of it, so the innermost
ones are worked on again at each level of calls. Here that happens once, in the kernel that links them.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.types import unliteral

# Such a function holds no Python objects, and has no address at which to be told about them.
_NO_ENGINE = SimpleNamespace(set_env=lambda name, environment: None)


class _Unoptimised(JITCodeLibrary):
    codegen = _NO_ENGINE

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class ForLinking(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def one_for_all_constants(dispatcher: Any) -> Any:
    """Numba would compile the function anew for each constant argument. Inlining folds those anyway."""
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, keywords: template_for(
        tuple(map(unliteral, types)), keywords
    )
    return dispatcher
