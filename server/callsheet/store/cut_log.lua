-- Erases the oldest logs of runs, except the newest ones and those that are to be kept for longer.
-- ARGV: our format version, the score in the log's index to go on after, how many logs to look at, how many of the
-- newest must stay, the field that says until when a log is kept, then the documents that must stay.
-- Returns how many it erased, and the score to go on after. That is "" if there was none left to look at.

local index, is_spared = prefix .. "index:log", set_of_arguments_from(6)
local first_to_stay = redis.call("ZREVRANGE", index, ARGV[4] - 1, ARGV[4] - 1, "WITHSCORES")[2]
if is_newer_format(ARGV[1]) or not first_to_stay then
  return { 0, "" }
end

local logs = redis.call("ZRANGEBYSCORE", index, "(" .. ARGV[2], "(" .. first_to_stay, "WITHSCORES", "LIMIT", 0, ARGV[3])
local erased, now_s = 0, now_ms() / 1000
for i = 1, #logs, 2 do
  local document = prefix .. "log:" .. logs[i]
  if not is_spared[document] and (tonumber(redis.call("HGET", document, ARGV[5])) or 0) <= now_s then
    erase(document)
    erased = erased + 1
  end
end
return { erased, logs[#logs] or "" }
