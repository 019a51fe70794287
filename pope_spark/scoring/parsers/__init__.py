"""What a model said: yes, no, or neither."""
