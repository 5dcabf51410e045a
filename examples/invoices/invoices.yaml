# Read four fields from each invoice. The invoices are made up, and gold.csv is model-labelled.
kind: rows
input: invoices.csv
prompt: "Read this invoice.\n{text}"
fields:
  vendor: quote
  date: date
  total: number
  currency: [USD, EUR, GBP]
examples:
  - question: {text: "Willow Signs, 12 April 2025. Two banners €150, delivery €20. Total €170."}
    reply: {vendor: Willow Signs, date: 2025-04-12, total: 170, currency: EUR}
max_rounds: 3
max_tokens: 100
bounty: 25
