"""What is particular to a CPU: compiling, vector instructions and threads."""
