"""A model as an ONNX graph. `boostgate.onnx` is the public path, and checks that `onnx` is installed."""
