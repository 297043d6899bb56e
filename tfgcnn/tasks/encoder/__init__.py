"""Pretraining an encoder: gated convolutions that give a sentence transformer's vectors."""
