# Which bookings will be cancelled within 30 days, by the guest's country.
# Data: Antonio, de Almeida and Nunes, "Hotel booking demand datasets", Data in Brief 22, 2019.
name: hotel-bookings
source:
  path: hotel-bookings.csv.gz
columns:
  id: booking_id
  time: booked_at
  group: country
  outcome: is_canceled
  outcome_time: outcome_at
model:
  path: hotel-model/
  features:
    country: category
    hotel: category
    lead_time: number
    stays_in_weekend_nights: number
    stays_in_week_nights: number
    adults: number
    children: number
    meal: category
    market_segment: category
    is_repeated_guest: number
    deposit_type: category
    customer_type: category
    adr: number
    total_of_special_requests: number
outcomes:
  matures_after: 30d
  favourable: false
