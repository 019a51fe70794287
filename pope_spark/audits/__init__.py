"""How far a set of questions can be answered without looking at the pictures."""
