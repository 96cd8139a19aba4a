"""One module for each family of operators. `operator_mapping` imports them all."""
