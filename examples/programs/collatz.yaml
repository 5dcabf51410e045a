kind: program
program: collatz.py
max_questions: 100
bounty: 25
