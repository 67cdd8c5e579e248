"""A summary's way: row -> reading -> search -> ranking -> text."""
