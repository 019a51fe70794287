"""The rules, vectorised: Arrow batch in, Arrow batch out, on integer object ids. No Spark."""
