"""The first stage: a row's prompt, and what is read of its article."""
