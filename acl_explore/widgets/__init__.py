"""The Jupyter widgets: the case explorer, the network explorer and the diagnoser."""
