"""Text to topics: the tokenizer, the machines and the SVM."""
