"""What a run settles outside its steps: its rows, what it inherits, a teacher, and its styles."""
