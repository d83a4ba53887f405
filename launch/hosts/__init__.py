"""One run over several hosts: who starts each part, and how the parts reach replay."""
