"""Finds the change to the case, the recipe or the dump that reproduces an observed output.

`diagnose.py` runs the pipeline:

1. Parse: `dumps/` reads the source, and `alignment` maps its values to output elements.
2. Compare: `comparison` compares them with the prediction of a `configuration`.
3. Generate hypotheses: each cause in `causes/registry.py` yields changes to that configuration.
4. Score: `search` evaluates and combines them, and `acceptance` applies the evidence thresholds.
5. Report: `findings` words the accepted hypotheses, and `report` presents them.
"""
