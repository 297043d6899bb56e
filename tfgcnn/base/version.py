"""The release number, which the wheel and every run.json carry."""

VERSION = "0.3.0"
