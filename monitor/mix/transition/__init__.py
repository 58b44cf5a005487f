"""The measurements of one finished transition."""
