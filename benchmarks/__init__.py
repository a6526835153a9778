"""Speed, accuracy and memory beside other tools."""
