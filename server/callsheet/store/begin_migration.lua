-- Raises the format of a store that has an earlier one, and notes that its documents have yet to follow.
-- KEYS: the format key, and the key that exists during a migration.
-- ARGV: our format version.
-- Returns 1 if the store has our format and its migration is not complete, and otherwise 0.

local format, ours = tonumber(redis.call("GET", KEYS[1]) or ARGV[1]), tonumber(ARGV[1])
if format < ours then
  -- A server that is out of memory judges a whole script by its first write, and allows this one.
  redis.call("PERSIST", KEYS[1])
  redis.call("SET", KEYS[2], format)
  redis.call("SET", KEYS[1], ARGV[1])
end
return format <= ours and redis.call("EXISTS", KEYS[2]) or 0
