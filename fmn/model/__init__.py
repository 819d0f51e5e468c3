"""The Feedback Memory Network: its definition, tokenizers, ONNX export and inference."""
