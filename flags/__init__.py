"""The command line. Installed as `tfgcnn_flags`, so its modules import each other relatively."""
