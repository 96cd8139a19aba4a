"""The .tflite model format."""
