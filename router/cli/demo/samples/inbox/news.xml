<?xml version="1.0" encoding="utf-8"?>
<rss version="2.0">
  <channel>
    <title>Example News</title>
    <link>https://example.org/</link>
    <item>
      <guid>https://example.org/news/1</guid>
      <title>Champions win the cup final</title>
      <description>&lt;p&gt;Two goals in the second half settled the match, and the captain lifted the trophy in front of the fans at a full stadium. The coach called it the best season of her career.&lt;/p&gt;</description>
    </item>
    <item>
      <guid>https://example.org/news/2</guid>
      <title>Heavy rain and gales forecast</title>
      <description>&lt;p&gt;A deep storm will bring strong winds and flooding to the west tonight, with showers and lower temperatures to follow. Drier weather should return by Sunday.&lt;/p&gt;</description>
    </item>
    <item>
      <guid>https://example.org/news/3</guid>
      <title>Carmaker misses profit estimates</title>
      <description>&lt;p&gt;Quarterly earnings fell by a third and the stock dropped six percent in early trading. Analysts blamed price cuts and a slow start for its newest model.&lt;/p&gt;</description>
    </item>
    <item>
      <guid>https://example.org/news/4</guid>
      <title>Teenager wins her first title</title>
      <description>&lt;p&gt;She beat the top seed in three sets to take the tournament, having come through qualifying a week earlier.&lt;/p&gt;</description>
    </item>
  </channel>
</rss>
