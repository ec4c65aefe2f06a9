# Which phone leads open a term deposit, by marital status.
# Data: Moro, Laureano and Cortez, "Bank Marketing", UCI, 2011.
name: bank-marketing
source:
  path: bank-marketing.csv.gz
  stale_after: 45d # Campaigns pause for weeks.
columns:
  id: lead_id
  time: date
  group: marital
  outcome: y
model:
  path: bank-model/
  features:
    marital: category
    age: number
    job: category
    education: category
    default: { encoding: flag, equals: "yes" }
    balance: number
    housing: { encoding: flag, equals: "yes" }
    loan: { encoding: flag, equals: "yes" }
    contact: category
    campaign: number
    pdays: number
    previous: number
    poutcome: category
outcomes:
  matures_after: 7d
fairness:
  window: 180d
