-- The norms.
SELECT count(*) AS n,
       avg(sqrt(list_dot_product(vector, vector))) AS avg_norm,
       sqrt(list_sum(list_transform(centroid(list(vector)), lambda x: x * x))) AS mean_vec_norm
FROM embeddings
WHERE corpus = 'semcor' AND model = 'google-bert/bert-base-cased' AND layer = 12 AND is_target;

-- The similarities. The cosines between two sets of uses add up to the dot product of their sums
-- of unit vectors, and the sets are the uses of a word that have the same senses.
WITH sets AS (
    SELECT lemma_key(coalesce(lemma, form)) AS word, sense_pos(pos) AS tag, senses, count(*) AS n,
           centroid(list(list_transform(vector, lambda x: x / norm))) AS mean
    FROM (SELECT *, sqrt(list_dot_product(vector, vector)) AS norm FROM embeddings)
    WHERE corpus = 'semcor' AND model = 'google-bert/bert-base-cased' AND layer = 12
      AND is_target AND sense IS NOT NULL
    GROUP BY word, tag, senses
), between_sets AS (
    SELECT a.word, a.tag, unnest(a.senses) AS sense, b.senses AS others,
           if(a.senses = b.senses, a.n, 0) AS self_pairs, a.n * b.n - self_pairs AS pairs,
           a.n * b.n * list_dot_product(a.mean, b.mean) - self_pairs AS cosines
    FROM sets a JOIN sets b ON a.word = b.word AND a.tag IS NOT DISTINCT FROM b.tag
), each_sense AS (
    SELECT sum(cosines) FILTER (sense IN others) / nullif(sum(pairs) FILTER (sense IN others), 0) AS inside,
           sum(cosines) FILTER (sense NOT IN others) / sum(pairs) FILTER (sense NOT IN others) AS outside
    FROM between_sets GROUP BY word, tag, sense
)
SELECT avg(inside) AS int_sim, stddev_pop(inside) AS int_sim_std,
       avg(outside) AS ext_sim, stddev_pop(outside) AS ext_sim_std,
       int_sim - ext_sim AS gap, avg(inside - outside) AS paired_gap
FROM each_sense;

-- One word's rows of `--by sense`, pair by pair as the definitions read.
WITH uses AS (
    SELECT token_id, senses, vector FROM embeddings
    WHERE corpus = 'semcor' AND model = 'google-bert/bert-base-cased' AND layer = 12
      AND is_target AND sense IS NOT NULL AND lemma = 'foot' AND pos = 'NOUN'
)
SELECT a.sense,
       avg(cosine(a.vector, b.vector)) FILTER (a.sense IN b.senses AND a.token_id <> b.token_id) AS int_sim,
       avg(cosine(a.vector, b.vector)) FILTER (a.sense NOT IN b.senses) AS ext_sim
FROM (SELECT token_id, unnest(senses) AS sense, vector FROM uses) a, uses b
GROUP BY a.sense ORDER BY a.sense
