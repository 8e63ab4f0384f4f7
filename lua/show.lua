#!lua flags=no-writes
--[[ show: what is known of some sends.
  Args    ids: sendgate's or the vendor's; payloads: whether to include those still stored
  Returns for each, false or the record's public fields, with `account` (a keyed hash) and
          `blob` (the sealed payload, unless it is chunked)
]]
--! include reports

local found = {}
for i, id in ipairs(args.ids) do
  local send = sends.load(id) or sends.load(redis.call('GET', prefix .. 'v:' .. id) or '')
  found[i] = send and send.route and reports.of(send, args.payloads) or false
end
return call.respond(found)
