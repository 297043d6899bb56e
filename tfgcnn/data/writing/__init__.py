"""Writing a user's rows again, with columns of ours."""
