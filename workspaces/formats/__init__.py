"""File parsers and cell types, with no ORM."""
