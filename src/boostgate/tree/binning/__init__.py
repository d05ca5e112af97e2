"""Values become bins: `cuts` chooses them, `columns` and `tiles` keep the rows in them."""
