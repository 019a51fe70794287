"""Looking at a run from Python: its images with their questions, and the reasons for its negatives."""
