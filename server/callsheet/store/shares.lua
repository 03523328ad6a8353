-- Counts what each caller holds. This text goes before each script that needs it, with `prefix` set to that of all keys.

local owners = prefix .. "owners" -- For each counted document, this has its size, a space and its owner.
local shares = prefix .. "shares" -- For each owner, this has the sum of those sizes.
local expiries = prefix .. "expiries" -- This orders the counted documents by when they expire, in milliseconds.
local gives_way = prefix .. "gives_way"

local function gives_way_of(owner)
  return prefix .. "gives_way_of:" .. owner
end

local function now_ms()
  local time = redis.call("TIME")
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function owner_and_size(document)
  local size, owner = string.match(redis.call("HGET", owners, document) or "", "^(%-?%d+) (.*)$")
  return owner, tonumber(size) or 0
end

local function add_to_share(owner, bytes)
  if bytes ~= 0 and redis.call("HINCRBY", shares, owner, string.format("%.0f", bytes)) == 0 then
    redis.call("HDEL", shares, owner)
  end
end

-- Its first write is one that a server allows when it is out of memory, and after that it allows them all.
local function stop_counting(document)
  local owner, size = owner_and_size(document)
  if owner then
    redis.call("HDEL", owners, document)
    redis.call("ZREM", expiries, document)
    redis.call("ZREM", gives_way_of(owner), document)
    add_to_share(owner, -size)
  end
end

local function is_tag(name)
  return string.sub(name, 1, 1) == "#"
end

local function erase(document)
  local space, key = string.match(string.sub(document, #prefix + 1), "^([^:]+):(.*)$")
  for _, name in ipairs(space == "log" and redis.call("HKEYS", document) or {}) do
    if is_tag(name) then
      redis.call("ZREM", prefix .. "index:log" .. name, key)
    end
  end
  -- UNLINK would free the memory later, and the write that waits for it would be refused again.
  redis.call("DEL", document)
  redis.call("ZREM", gives_way, document)
  redis.call("ZREM", prefix .. "index:" .. space, key)
  stop_counting(document)
end

local function is_newer_format(ours)
  return tonumber(redis.call("GET", prefix .. "format") or "0") > tonumber(ours)
end

local function set_of_arguments_from(first)
  local set = {}
  for i = first, #ARGV do
    set[ARGV[i]] = true
  end
  -- A name that ends with its space's colon stands for every document of that space.
  return setmetatable(set, { __index = function(_, name) return rawget(set, string.match(name, "^[^:]*:[^:]*:") or "") end })
end
