"""The trained model, its file, and its earlier versions."""
