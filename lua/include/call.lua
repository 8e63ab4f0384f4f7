--[[ call: the calling convention of every script but `open`.
  KEYS    1 the partition's anchor (hash)   2 a key that never exists
          Only these are declared, so a migrating Cluster slot answers TRYAGAIN before any write.
  ARGV    1 the plan, JSON: the caller's limits, priorities and keys (sidecar/policy/plan.py)
          2 the script's arguments, JSON   3.. sealed blobs, which arguments name by position
  Returns {{result, the outcomes that the call recorded} as JSON, blobs...};
          the error SGOPEN if `open` must be run first
]]
--! include clock

local plan = cjson.decode(ARGV[1])
local args = cjson.decode(ARGV[2])

local anchor = redis.call('HMGET', KEYS[1], 'format', 'hash_id', 'pauses')
if anchor[1] ~= '1' or anchor[2] ~= plan.hash_id then
  return redis.error_reply('SGOPEN the partition is new, or was set up by another sidecar')
end

local prefix = string.sub(KEYS[1], 1, -#'meta' - 1) .. '1:'
local max, min, floor, ceil = math.max, math.min, math.floor, math.ceil

local call = { outcomes = {} }
local attached, flushes = { '' }, {}

function call.blob(position)
  return ARGV[position + 2]
end

-- Adds a blob to the response, and gives the position that the result should name.
function call.attach(blob)
  attached[#attached + 1] = blob
  return #attached - 1
end

-- Modules gather their writes, so that a batch touches each key once.
function call.before_return(flush)
  flushes[#flushes + 1] = flush
end

function call.respond(result, read_only)
  for _, flush in ipairs(read_only and {} or flushes) do flush() end
  attached[1] = cjson.encode({ result, call.outcomes })
  return attached
end

-- Milliseconds from now until `moment`, as PX and PEXPIRE want them.
function call.ms_until(moment)
  return string.format('%.0f', max(1, ceil(moment - now)))
end
