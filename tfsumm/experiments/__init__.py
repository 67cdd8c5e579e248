"""`compare` and `analyze`: what runs many trainings or writes reports."""
