"""Pretrained networks: converted once to an ONNX graph, which ONNX Runtime then runs."""
