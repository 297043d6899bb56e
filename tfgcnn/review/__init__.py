"""Looking over data and a model's answers: rows and arrays in, tables out."""
