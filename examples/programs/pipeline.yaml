kind: program
program: pipeline.py
input: ../invoices/invoices.csv
max_questions: 80
max_rounds: 4
bounty: 25
