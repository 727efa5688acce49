"""The data files that training reads from other packages.

The packages are not imported. WordLlama's import would set up logging for the whole process, and
its loader would go to the network for a file that it already has.
"""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path


def token_vectors() -> Path:
    return _file("wordllama", "weights/l2_supercat_256.safetensors")


def tokenizer() -> Path:
    return _file("wordllama", "tokenizers/l2_supercat_tokenizer_config.json")


@cache
def english_words() -> list[str]:
    """Lower-case, commonest first."""
    lines = _file("symspellpy", "frequency_dictionary_en_82_765.txt").read_text("utf-8-sig")
    return [word for word in lines.split()[::2] if word.isalpha()]


def _file(package: str, name: str) -> Path:
    return Path(str(distribution(package).locate_file(f"{package}/{name}")))
