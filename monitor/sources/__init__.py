"""Everything that comes in, stamped on the frame clock."""
