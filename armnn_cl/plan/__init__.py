"""The compiled plan and its store. A plan is plain data: the compiler writes it, and the runtime reads it."""
