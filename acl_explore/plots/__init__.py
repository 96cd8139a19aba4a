"""Pictures of a case. They draw what the analysis found, and do no arithmetic of their own."""
