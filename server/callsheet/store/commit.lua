-- Applies a batch of changes atomically.
-- KEYS: the format key, the key that exists during a migration, then each change's document and its space's index.
-- ARGV: our format version, 1 if the batch is a step of a migration or else 0, the caller in whose share it must fit
-- ("" for none), the bytes of that share, and the bytes that a document and a field count for beside their text.
-- Then for each change: its key, ttl (-1 for none), kind ("edit", "replace" or "mark"), mark (its rank among those that
-- give way, 0 for none, or -1 to leave it), the owner that it names ("" for none) and the counts of expected, set and
-- removed fields, followed by those fields.
-- An expected value has "=" before it; "" means absent.
-- Returns 1 if applied, 0 if an expectation failed or the step's migration is complete, 2 if the store must first be
-- migrated, the stored format version negated if that is newer, or a list of the bytes by which the share is too small.

local format_key = KEYS[1]
local format, ours = tonumber(redis.call("GET", format_key) or ARGV[1]), tonumber(ARGV[1])
local is_migrating, is_step = redis.call("EXISTS", KEYS[2]) == 1, ARGV[2] == "1"
if format > ours then
  return -format
elseif is_step and not is_migrating then
  return 0
elseif not is_step and (is_migrating or format < ours) then
  return 2
end

local bounded_owner, share_bytes = ARGV[3], tonumber(ARGV[4])
local document_overhead, field_overhead = tonumber(ARGV[5]), tonumber(ARGV[6])

local function size_of_stored(document, name)
  if redis.call("HEXISTS", document, name) == 0 then
    return 0
  end
  return #name + redis.call("HSTRLEN", document, name) + field_overhead
end

-- Gives the owner of the change's document, if it has one, and what the change adds to that owner's total.
local function charge_for(change)
  local old_owner, counted = owner_and_size(change.document)
  local owner = old_owner or (change.names_owner ~= "" and change.names_owner)
  if not owner or change.kind == "mark" then
    return owner, 0
  end
  local size = 0
  for i = change.sets, change.removals - 1, 2 do
    size = size + #ARGV[i] + #ARGV[i + 1] + field_overhead
  end
  if change.kind == "replace" or redis.call("EXISTS", change.document) == 0 then
    return owner, (size > 0 and size + document_overhead or 0) - counted
  end
  if not old_owner then
    size = size + document_overhead
    for _, name in ipairs(redis.call("HKEYS", change.document)) do
      size = size + size_of_stored(change.document, name)
    end
  end
  for i = change.sets, change.removals - 1, 2 do
    size = size - size_of_stored(change.document, ARGV[i])
  end
  for i = change.removals, change.past - 1 do
    size = size - size_of_stored(change.document, ARGV[i])
  end
  return owner, size
end

local changes, sets_a_field, growth = {}, false, 0
local at = 7
for k = 3, #KEYS, 2 do
  local change = {
    document = KEYS[k],
    index = KEYS[k + 1],
    key = ARGV[at],
    ttl = tonumber(ARGV[at + 1]),
    kind = ARGV[at + 2],
    mark = tonumber(ARGV[at + 3]),
    names_owner = ARGV[at + 4],
  }
  -- These are positions in ARGV.
  local expectations = at + 8
  change.sets = expectations + 2 * tonumber(ARGV[at + 5])
  change.removals = change.sets + 2 * tonumber(ARGV[at + 6])
  change.past = change.removals + tonumber(ARGV[at + 7])
  for i = expectations, change.sets - 1, 2 do
    local found = redis.call("HGET", change.document, ARGV[i])
    if (found and "=" .. found or "") ~= ARGV[i + 1] then
      return 0
    end
  end
  sets_a_field = sets_a_field or change.removals > change.sets
  change.owner, change.growth = charge_for(change)
  growth = growth + (change.owner == bounded_owner and change.growth or 0)
  changes[#changes + 1] = change
  at = change.past
end

local excess = growth > 0 and tonumber(redis.call("HGET", shares, bounded_owner) or "0") + growth - share_bytes or 0
if excess > 0 then
  return { excess }
end

-- A server that is out of memory judges a whole script by its first write: it refuses SET, and allows PERSIST.
-- A batch that only removes or marks is let through, because that is how room comes back. So is a step of a
-- migration, because a store that is full must still open.
if is_step or not sets_a_field then
  redis.call("PERSIST", format_key)
end
redis.call("SET", format_key, ARGV[1])

local function edit(change, created_at)
  if change.kind == "replace" then
    redis.call("DEL", change.document)
  end
  if redis.call("EXISTS", change.document) == 0 then
    -- The mark of a document that has expired or been replaced does not pass to the new one.
    redis.call("ZREM", gives_way, change.document)
  end
  for i = change.sets, change.removals - 1, 2 do
    redis.call("HSET", change.document, ARGV[i], ARGV[i + 1])
  end
  for i = change.removals, change.past - 1 do
    redis.call("HDEL", change.document, ARGV[i])
    if is_tag(ARGV[i]) then
      redis.call("ZREM", change.index .. ARGV[i], change.key)
    end
  end
  if redis.call("EXISTS", change.document) == 0 then
    redis.call("ZREM", change.index, change.key)
    return
  end
  redis.call("ZADD", change.index, "NX", created_at, change.key)
  for i = change.sets, change.removals - 1, 2 do
    if is_tag(ARGV[i]) then
      redis.call("ZADD", change.index .. ARGV[i], redis.call("ZSCORE", change.index, change.key), change.key)
      redis.call("SADD", prefix .. "tags", change.index .. ARGV[i])
    end
  end
  if change.ttl < 0 then
    redis.call("PERSIST", change.document)
  else
    redis.call("EXPIRE", change.document, change.ttl)
  end
end

-- This comes after the change itself, since it copies the document's expiry and its mark.
local function count(change)
  local document, owner = change.document, change.owner
  local ttl_ms = redis.call("PTTL", document)
  if ttl_ms == -2 then
    return stop_counting(document)
  end
  local _, counted = owner_and_size(document)
  redis.call("HSET", owners, document, string.format("%.0f ", counted + change.growth) .. owner)
  add_to_share(owner, change.growth)
  redis.call("ZADD", expiries, ttl_ms < 0 and "+inf" or string.format("%.0f", now_ms() + ttl_ms), document)
  local score = redis.call("ZSCORE", gives_way, document)
  if score then
    redis.call("ZADD", gives_way_of(owner), score, document)
  else
    redis.call("ZREM", gives_way_of(owner), document)
  end
end

local time = redis.call("TIME")
local now_us = time[1] * 1000000 + time[2]
for position, change in ipairs(changes) do
  -- The position keeps the documents of one batch in their order.
  local now = string.format("%.0f", now_us + position)
  if change.kind ~= "mark" then
    edit(change, now)
  end
  if change.mark == 0 then
    redis.call("ZREM", gives_way, change.document)
  elseif change.mark > 0 and redis.call("EXISTS", change.document) == 1 then
    local created_at = redis.call("ZSCORE", change.index, change.key) or now
    -- A rank counts for more than any age in microseconds.
    local score = (change.mark - 1) * 1e15 + created_at
    redis.call("ZADD", gives_way, string.format("%.0f", score), change.document)
  end
  if change.owner and (change.kind ~= "mark" or owner_and_size(change.document)) then
    count(change)
  end
end
return 1
