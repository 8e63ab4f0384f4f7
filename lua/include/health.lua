--[[ health: what a vendor's replies say about it, as buckets that hold sends back.
  State h:<scope>, for an account, a credential, or an account's sender or recipient:
    cool_until, cut_at, strikes     a throttle's cooldown, and its episode
    open_until, probe, trips        a breaker (account), or a refusal (credential)
    row, share, window              an account's failures, and how many queued sends may fly
    narrow_until                    an account's promise that it has no narrower state after this
  `troubles` lists the scopes, but for recipients, that were throttled, refused or failing lately.
]]
--! include pace

local health = {}
do
  local MEMORY = 600000 -- how long a scope's state outlives its last news
  local FIRST_WINDOW = 8 -- an outage that nobody has met yet costs at most this many unknowns
  local FAILURES_IN_A_ROW, FAILURE_SHARE, GUESSES_FOR_ACCOUNT = 5, 0.25, 5

  local function account_key(send) return 'h:' .. send.account end
  local function credential_key(send) return 'h:' .. send.credential end
  local function sender_key(send) return 'h:' .. send.account .. 's' .. send.sender end
  local function recipient_key(send, target) return 'h:' .. send.account .. 'r' .. target[1] end
  local function window_key(send) return 'f:' .. send.account .. tree.class_of(send) end

  local function keep(key, send)
    local scope, account = state.get(key), state.get(account_key(send))
    local ends = max(scope.cool_until or 0, scope.open_until or 0, now) + MEMORY
    if scope ~= account then
      state.keep(key, ends)
      account.narrow_until = max(account.narrow_until or 0, ends)
    end
    state.keep(account_key(send),
      max(ends, (account.cool_until or 0) + MEMORY, account.narrow_until or 0))
  end

  local TROUBLES = prefix .. 'troubles'

  local function note_trouble(key, name, send)
    local scope = state.get(key)
    scope.route, scope.name = send.route, name
    local ends = max(scope.cool_until or 0, scope.open_until or 0, now) + MEMORY
    redis.call('ZADD', TROUBLES, ends, key)
    redis.call('ZREMRANGEBYRANK', TROUBLES, 0, -201)
    redis.call('PEXPIRE', TROUBLES, 86400000 + MEMORY)
  end

  function health.troubles(most)
    local found = {}
    for _, key in ipairs(redis.call('ZRANGE', TROUBLES, 0, most - 1, 'REV')) do
      local scope = state.get(key)
      local cooling = (scope.cool_until or 0) > now
      if scope.route and (cooling or scope.open_until or scope.rate) then
        found[#found + 1] = {
          route = scope.route, scope = scope.name, rate = scope.rate,
          cool_until = cooling and floor(scope.cool_until) or nil,
          open_until = scope.open_until and floor(scope.open_until),
        }
      end
    end
    return found
  end

  local function has_narrow_state(send)
    return (state.get(account_key(send)).narrow_until or 0) > now
  end

  local function add_hold(buckets, key, name, ends, level)
    local limit = { name = name, ends = ends }
    buckets[#buckets + 1] = { kind = kinds.hold, key = key, limit = limit, cost = 1, level = level }
  end

  local function add_scope(buckets, key, level, send, breaker_name)
    local scope = state.get(key)
    if (scope.cool_until or 0) > now - kinds.SLACK then
      add_hold(buckets, key, 'vendor-throttle', scope.cool_until, level)
    end
    if scope.open_until then
      local probing = scope.probe and scope.open_until + MEMORY > now
      add_hold(buckets, key, breaker_name, probing and kinds.OPEN_ENDED or scope.open_until, level)
    end
    if scope.rate then
      local limit = {
        name = 'vendor-throttle', interval = 1000 / scope.rate, burst = 1, unit = 2, learned = true,
      }
      buckets[#buckets + 1] = {
        kind = kinds.rate, key = 'b:' .. key, limit = limit,
        cost = sends.costs(send)[2], level = level,
      }
    end
  end

  -- Adds the vendor's buckets. A caller that is still connected skips two of them: it should hear
  -- a bad credential from the vendor, and it is no backlog that an outage could swallow.
  function health.add_buckets(buckets, send, from_queue)
    add_scope(buckets, account_key(send), LEVEL.account, send, 'breaker')
    if has_narrow_state(send) then
      if from_queue then
        add_scope(buckets, credential_key(send), LEVEL.credential, send, 'credential')
      end
      add_scope(buckets, sender_key(send), LEVEL.lane, send)
      for _, target in ipairs(send.targets) do
        add_scope(buckets, recipient_key(send, target), LEVEL.send, send)
      end
    end
    if from_queue then
      local limit = { name = 'in-flight',
        amount = state.get(account_key(send)).window or FIRST_WINDOW }
      buckets[#buckets + 1] = {
        kind = kinds.concurrency, key = window_key(send), limit = limit, cost = 1,
        level = LEVEL.account,
      }
    end
    return buckets
  end

  function health.credential_refused(send)
    return has_narrow_state(send) and state.get(credential_key(send)).open_until ~= nil
  end

  function health.on_grant(send, from_queue)
    local account = state.get(account_key(send))
    pace.meter(account, sends.costs(send)[2])
    if account.open_until then account.probe, send.probe = send.id, true end
    keep(account_key(send), send)
    if from_queue and health.credential_refused(send) then
      state.get(credential_key(send)).probe, send.probe = send.id, true
      keep(credential_key(send), send)
    end
  end

  function health.on_landing(send)
    if not send.probe then return end
    for _, key in ipairs({ account_key(send), credential_key(send) }) do
      local scope = state.get(key)
      if scope.probe == send.id then
        scope.probe = nil
        keep(key, send)
      end
      queue.wake(key)
    end
    send.probe = nil
  end

  -- A wait that doubles with `count`, up to `longest`, and is then cut by up to a third at random.
  function health.backoff(first, count, longest)
    return min(first * 2 ^ count, longest) * (1 - args.jitter / 3)
  end

  local function trip(scope, longest)
    scope.open_until = now + health.backoff(500, scope.trips or 0, longest)
    scope.trips = (scope.trips or 0) + 1
  end

  local function shrink_window(account)
    account.window = max(floor((account.window or 0) / 2), FIRST_WINDOW)
  end

  -- The vendor gave a clear answer, so it is up.
  local function answered(send)
    local account = state.get(account_key(send))
    account.row, account.share = nil, account.share and account.share * 0.95
    if account.probe == send.id then account.open_until = nil end
    if account.share and account.share < 0.02 and not account.open_until then
      account.share, account.trips = nil, nil
    end
    keep(account_key(send), send)
    return account
  end

  local function credential_works(send)
    if not health.credential_refused(send) then return end
    state.drop(credential_key(send))
    queue.wake(credential_key(send))
  end

  local function recover(key, send, account)
    local scope = state.get(key)
    if not scope.cut_at or send.granted <= scope.cut_at then return end
    scope.strikes = nil
    if scope.rate then pace.climb(scope, account, sends.costs(send)[2]) end
    if not scope.rate then scope.cut_at = nil end
    keep(key, send)
  end

  -- The vendor took the send, or refused it for what it is.
  function health.on_result(send, accepted)
    local account = answered(send)
    credential_works(send)
    local window = account.window or FIRST_WINDOW
    if send.queued_at and (state.get(window_key(send)).taken or 0) * 2 >= window then
      account.window = window + 1
    end
    if not accepted then return end
    account.guesses = nil
    recover(account_key(send), send, account)
    if has_narrow_state(send) then recover(sender_key(send), send, account) end
  end

  function health.on_unauthorised(send)
    local credential = state.get(credential_key(send))
    if not credential.open_until or credential.probe == send.id then trip(credential, 10000) end
    note_trouble(credential_key(send), 'credential', send)
    keep(credential_key(send), send)
  end

  -- Replies to calls that were granted before the last cut belong to that cut's episode.
  local function cool(key, level, send, wait)
    local scope, account = state.get(key), state.get(account_key(send))
    local new_episode = send.granted > (scope.cut_at or 0)
    if new_episode then
      wait = wait or health.backoff(250, scope.strikes or 0, 60000)
      scope.cut_at, scope.strikes = now, (scope.strikes or 0) + 1
      if level < LEVEL.send then pace.cut(scope, account, send, level) end
    end
    scope.cool_until = max(scope.cool_until or 0, now + max(wait or 0, 10))
    if level < LEVEL.send then
      note_trouble(key, level == LEVEL.account and 'account' or 'sender', send)
    end
    keep(key, send)
    return new_episode
  end

  -- `throttle` is {scope, wait, may_be_wider}; `targets` are the recipients that it was about.
  function health.on_throttle(send, throttle, targets)
    local account, scope = answered(send), throttle.scope
    if scope == 'recipient' then
      local fresh = false
      for _, target in ipairs(targets) do
        fresh = cool(recipient_key(send, target), LEVEL.send, send, throttle.wait) or fresh
      end
      if not (fresh and throttle.may_be_wider) then return end
      -- Only different recipients count, or one device that keeps failing would stop them all.
      account.guesses = account.guesses or {}
      account.guesses[targets[1][1]] = true
      local guesses = 0
      for _ in pairs(account.guesses) do guesses = guesses + 1 end
      if guesses < GUESSES_FOR_ACCOUNT then return end
      account.guesses, scope = nil, 'account'
    end
    if scope == 'sender' then
      cool(sender_key(send), LEVEL.lane, send, throttle.wait)
    elseif cool(account_key(send), LEVEL.account, send, throttle.wait) then
      shrink_window(account)
    end
  end

  -- No clear answer. Gives whether the outage, not the send, is to blame.
  function health.on_failure(send, maybe_sent, wait)
    local account = state.get(account_key(send))
    local was_open = account.open_until ~= nil
    if not was_open then
      account.row, account.share = (account.row or 0) + 1, (account.share or 0) * 0.95 + 0.05
    end
    local failing = not was_open
      and (account.row >= FAILURES_IN_A_ROW or account.share >= FAILURE_SHARE)
    -- A probe that may have been delivered becomes a dead letter, so those are spaced further.
    if failing or account.probe == send.id then
      trip(account, maybe_sent and 60000 or 5000)
      if maybe_sent then account.trips = account.trips + 1 end
      account.share = min(account.share or 0, 0.2)
    end
    if wait then account.cool_until = max(account.cool_until or 0, now + wait) end
    if wait or account.open_until then note_trouble(account_key(send), 'account', send) end
    shrink_window(account)
    keep(account_key(send), send)
    return was_open
  end
end
