"""Answering texts with NumPy and the native core, or else onnxruntime.

tfgcnn-lite ships this folder under another name, so its imports are relative, and reach nothing
of tfgcnn but `base.errors`, `base.formatting`, `base.intervals` and `base.version`.
"""
