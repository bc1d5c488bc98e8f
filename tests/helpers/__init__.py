"""What the tests share: models, cases, samplers and comparisons. No module here holds a test."""
