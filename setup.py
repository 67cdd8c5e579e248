"""Packaging. Tool settings are in pyproject.toml."""

from pathlib import Path

from setuptools import find_packages, setup

DOCUMENTS = ["mammoth>=1.13.1", "pypdfium2>=5", "trafilatura>=2", "webvtt-py>=0.6.0"]

setup(
    name="tfsumm",
    version="0.1.0",
    description="Small, fast summarizers that learn your style from a few hundred examples",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11,<3.15",
    packages=find_packages(include=["tfsumm", "tfsumm.*"]),
    # tfsumm/configs links to configs/, so the flagfiles ship in the wheel.
    package_data={"tfsumm": ["configs/*.cfg", "*/templates/*", "py.typed"]},
    install_requires=[
        "tensorflow~=2.22.0",
        "tensorflow-text~=2.22.0",
        "keras>=3.16,<4",
        "tensorflow-datasets>=4.9.10",
        "importlib_resources",  # tensorflow-datasets needs it and does not say so
        "tensorflow-serving-api>=2.21",
        "tensorboard",
        "absl-py",
        "aiohttp>=3.10",
        "beautifulsoup4",
        "grpcio",
        "grpcio-health-checking",
        "huggingface_hub>=1",
        "ijson>=3.3",
        "jinja2",
        "lxml>=6",
        "matplotlib",
        "nltk",
        "numpy",
        "openpyxl>=3.1",
        "prometheus_client",
        "pyarrow",
        "regex",
        "requests",
        "rouge-score",
        "sacrebleu",
        "safetensors",
        "scipy>=1.15",
        "sentencepiece>=0.2",
        "tqdm",
        "webencodings",
        "xlsxwriter",
    ],
    extras_require={
        "analyze": ["spacy>=3.8"],
        "chat": ["openai>=2"],
        "documents": DOCUMENTS,
        "gpu": ["tensorflow[and-cuda]~=2.22.0"],
        "ray": ["ray[data]>=2.61"],
        "dev": [
            *DOCUMENTS,
            "build",
            "gguf",
            "import-linter>=2.5",
            "marionette_driver",
            "mypy",
            "num2words==0.5.14",
            "openai>=2",
            "playwright",
            "psutil",
            "pytest",
            "pytest-xdist>=3.8",
            "python-docx>=1.1",
            "ray[data]>=2.61",
            "ruff",
            "setuptools>=70.1",
        ],
    },
)
