-- Stops counting the documents that have expired, which Redis erases without a word.
-- ARGV: our format version, and the most to look at.
-- Returns how many it found.

if is_newer_format(ARGV[1]) then
  return 0
end

local expired = redis.call("ZRANGEBYSCORE", expiries, "-inf", string.format("%.0f", now_ms()), "LIMIT", 0, ARGV[2])
for _, document in ipairs(expired) do
  redis.call("ZREM", expiries, document)
  stop_counting(document)
end
return #expired
