-- wrk's script for posting CloudEvents. An event's id is the microsecond at which it was sent.

local ffi = require("ffi")
ffi.cdef([[
  typedef struct { long seconds; long microseconds; } timeval;
  int gettimeofday(timeval *time, void *zone);
]])

local clock = ffi.new("timeval")
local before_id, after_id ---@type string, string
local last_id = 0 ---@type number
local batch = tonumber(os.getenv("BATCH") or "") ---@type integer? Events in each request, if they go in batches.
local data = '{"data":"' .. string.rep("x", tonumber(os.getenv("BYTES")) - 11) .. '"}'

---@return number microseconds
local function now()
  ffi.C.gettimeofday(clock, nil)
  return tonumber(clock.seconds) * 1e6 + tonumber(clock.microseconds)
end

---@param arguments string[] Events a second; without it, as many as are taken.
function init(arguments)
  local headers = {
    ["authorization"] = wrk.headers["authorization"],
    ["content-type"] = "application/json",
    ["ce-specversion"] = "1.0",
    ["ce-id"] = "@",
    ["ce-source"] = "bench",
    ["ce-type"] = "com.example.bench",
  }
  before_id, after_id = wrk.format("POST", nil, headers, data):match("^(.-)@(.*)$")

  if arguments[1] then
    local interval, next_turn = 1e6 / tonumber(arguments[1]), now()
    ---@return number milliseconds
    function delay()
      next_turn = next_turn + interval
      return math.max(0, (next_turn - now()) / 1000)
    end
  end
end

---@return string
local function next_id()
  last_id = math.max(now(), last_id + 1)
  return string.format("%.0f", last_id)
end

---@return string
function request()
  if not batch then
    local id = next_id()
    -- The attribute "key" has 1,000 values, for the channels that order by it.
    return before_id .. id .. "\r\nce-key: " .. id:sub(-3) .. after_id
  end
  local events = {}
  for index = 1, batch do
    events[index] = '{"specversion":"1.0","source":"bench","type":"com.example.bench","id":"'
      .. next_id() .. '","data":' .. data .. "}"
  end
  local headers = { ["authorization"] = wrk.headers["authorization"], ["content-type"] = "application/cloudevents-batch+json" }
  return wrk.format("POST", nil, headers, "[" .. table.concat(events, ",") .. "]")
end

---@param summary { requests: integer, errors: { status: integer } }
function done(summary)
  local refused, events = summary.errors.status, batch or 1
  print(string.format('{"accepted": %d, "refused": %d}', (summary.requests - refused) * events, refused * events))
end
