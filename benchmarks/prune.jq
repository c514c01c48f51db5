# The projection of `stook bundle prune`, over the pages of one run.
# jq -nc --argjson owners '{"ENCODED_TERM": "CANDIDATE"}' -f prune.jq PAGE...
[ inputs
  | .search_metadata.query as $q
  | .statuses[]
  | .retweeted_status as $rt
  | { id, text: (.extended_tweet.full_text // .full_text // .text), date: .created_at,
      fav: .favorite_count, rtc: .retweet_count,
      u: .user.screen_name, uid: .user.id, ufol: .user.followers_count,
      hashtags: [(.extended_tweet.entities // .entities).hashtags[].text],
      rt_id: $rt.id, rt_text: ($rt.extended_tweet.full_text // $rt.full_text // $rt.text),
      rt_date: $rt.created_at, rt_fav: $rt.favorite_count, rt_rtc: $rt.retweet_count,
      rt_u: $rt.user.screen_name, rt_uid: $rt.user.id, rt_ufol: $rt.user.followers_count,
      candidate: $owners[$q], qs: $q } ]
| group_by([.candidate, .id])
| map(.[0] + {qs: map(.qs)})
