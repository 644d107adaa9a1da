"""Cautions about a fit."""

PHRASES = {
    "Penalised estimates are biased, so they have no standard errors or p-values.": (
        "惩罚估计是有偏的，故没有标准误和P值。"
    ),
    "Missing values in {} dropped {:,} of the {:,} rows ({:.0%}). {}": (
        "因{0}缺失，{2:,}条观测中有{1:,}条（{3:.0%}）被剔除。{4}"
    ),
    "NO OPTIMUM EXISTS: some or all rows can be predicted perfectly (separation).": (
        "不存在最优解：部分或全部观测可被完全预测（分离）。"
    ),
    "More epochs would lower the loss and enlarge some coefficients without end.": (
        "增加训练轮数只会使损失不断下降、部分系数无限增大。"
    ),
    "The model predicts, but its coefficients have no standard errors or p-values.": (
        "模型可用于预测，但其系数没有标准误和P值。"
    ),
    "NOT CONVERGED: the optimum has loss {:.6g}, and is {:.3g} standard errors from here.": (
        "未收敛：最优解的损失为{:.6g}，与当前值相距{:.3g}个标准误。"
    ),
    "These are not the maximum-likelihood estimates, so they have no standard errors.": (
        "这些并非最大似然估计值，故没有标准误。"
    ),
    "Allow more epochs, or leave the solver's settings to surefit.": (
        "请增加训练轮数，或由surefit自行设定求解器。"
    ),
    "The weights {} are not whole and do not make the response whole, so they cannot be "
    "counts. They were taken as sampling weights. For prior weights, as in R's glm, pass {}.": (
        "权重{}不是整数，与因变量的乘积也不是整数，不可能是频数，故按抽样权重处理。"
        "如需先验权重（同R的glm），请指定{}。"
    ),
    "the straight part of {}": "{}的线性部分",
    "Aliased: {} {}.": "完全共线：{}{}。",
    "Aliased: {:,} more columns, shown as NA.": "完全共线：另有{:,}列，以NA表示。",
    "is spanned by the effects of {}, with {}": "可由{}的固定效应及{}线性表示",
    "is spanned by the effects of {}": "可由{}的固定效应线性表示",
    "is constant in the rows used": "在所用观测中为常数",
    "is zero in every row used": "在所用观测中均为零",
    "is constant, so it duplicates 'Intercept'": "为常数，与常数项重复",
    "duplicates a combination of {}": "是{}的线性组合",
    "duplicates {}": "与{}重复",
    "Short groups: they have only {:.3g} rows on average, so each effect follows its largest "
    "amount and these standard errors are too small, even if they are clustered. For ratios of "
    "means, use {} with errors clustered by the groups.": (
        "组内观测过少：每组平均仅{:.3g}条，各组效应受组内最大值左右，即使聚类，标准误仍偏小。"
        "如需均值比，请用{}并按组聚类。"
    ),
    "Biased: the groups have only {:.3g} {} on average. With an effect for each, a binary "
    "model's estimates are too far from zero, by a share of roughly one over that number, "
    "however many groups there are. A linear model has no such bias, and nor has the "
    "conditional logistic one: y ~ x + strata(group).": (
        "估计有偏：每组平均仅{:.3g}{}。每组各设一个效应时，二分类模型估计值的绝对值偏大，"
        "相对偏倚约为该数的倒数，且不随组数增加而消失。线性模型没有这种偏倚，"
        "条件Logistic回归也没有：y ~ x + strata(group)。"
    ),
    "trials": "次试验",
    "rows": "条观测",
    "This is a limiting fit. The model can predict {} perfectly, so some coefficients have no "
    "finite estimate. The rest are exact for the other rows.": (
        "本结果为极限拟合：模型可完全预测{}，故部分系数没有有限的估计值；"
        "其余系数对其他观测而言是精确的。"
    ),
    "{} rows": "{}条观测",
    "Infinite because of separation: {}.": "因分离而为无穷大：{}。",
    "Unidentified because of separation: {}.": "因分离而无法识别：{}。",
    "Overdispersion: the variance is {:.3g} times the {} one, so these standard errors are too "
    "small. Use {}.": ("过度离散：方差为{1}分布方差的{0:.3g}倍，故标准误偏小。请改用{2}。"),
    " or ": "或",
    " Use {}, which allows for that.": "可用{}加以校正。",
    "Few clusters: {} has only {} groups, so these standard errors tend to be too small.{}": (
        "聚类数过少：{}仅有{}个聚类，标准误往往偏小。{}"
    ),
    "Each level of {0} holds only a few clusters, so the standard errors of what differs between "
    "clusters are too small. Cluster by {0} instead.": (
        "{0}的每个水平仅含少数几个聚类，聚类间变量的标准误偏小。请改按{0}聚类。"
    ),
    "a subgroup has no events in one of its arms": "某亚组的一个组别中没有事件",
    "A subgroup of {} has only {} clusters, so its interval tends to be too short.": (
        "{}的一个亚组仅有{}个聚类，其置信区间往往偏窄。"
    ),
    "Each cluster of {} has an effect of its own, so the standard errors of those effects and "
    "of the intercept are far too small. Those of terms that vary within the clusters hold, "
    "unless they interact with those effects.": (
        "{}的每个聚类各有一个效应，故这些效应及常数项的标准误严重偏小；在聚类内有变异的变量，"
        "只要不与这些效应交互，其标准误仍然有效。"
    ),
    "The model is saturated: it has one coefficient for each row.": (
        "模型已饱和：系数个数与观测数相同。"
    ),
    "The fit is perfect, up to rounding.": "除舍入误差外，模型完全拟合。",
    "Chi-sq": "χ²值",
    "Smooth": "平滑项",
    "Knots": "节点数",
    "p-value": "P值",
    "Random term": "随机项",
    "Levels": "水平数",
    "Std. dev.": "标准差",
    "Correlation": "相关系数",
    "The variance of {} is estimated as zero: its groups differ no more than chance would make "
    "them.": ("{}的方差估计值为零：组间差异未超出随机误差的范围。"),
    "The correlation of {} is estimated as {:g}: the groups vary in one direction only. A "
    "simpler random term may serve as well.": (
        "{}的相关系数估计值为{:g}：各组仅沿一个方向变异，可考虑简化随机项。"
    ),
    ", unless the absorbed effects do that already": "（若固定效应已包含该项则无需加入）",
    "Each curve of {} averages zero, so the levels share one height. To give each its own, add "
    "+ {}{}.": ("{}的每条曲线均值为零，故各水平的高度相同。如需各自的高度，请加入 + {}{}。"),
    "{} uses nearly all its freedom. Try a larger k, or leave k out.": (
        "{}的自由度已接近上限。请增大k，或不指定k。"
    ),
    "The imputation did not use {}, so its values are unrelated to them and the estimates are "
    "biased. Impute with all the model's columns.": (
        "插补时未使用{}，插补值与之无关，估计因而有偏。请用模型的全部变量进行插补。"
    ),
    "The imputation did not know the groups of {}, so the estimates and variances may be "
    "biased. Impute with {} among the columns.": (
        "插补时未考虑{}的分组，估计值和方差可能有偏。请将{}纳入插补。"
    ),
    "The imputation has no interaction {}, so it is drawn towards zero. If one of its columns "
    "is a complete factor, which with repeated measures must be the same in all of a subject's "
    "rows, impute within its levels, with {}.": (
        "插补模型不含交互项{}，其估计值会偏向零。若其中有无缺失的分类变量"
        "（重复测量时须在同一个体内不变），"
        "请用{}在其各水平内分别插补。"
    ),
    "The imputation took {} to act in a straight line, so its curve or its levels are drawn "
    "towards one. Compare them with those of the complete rows.": (
        "插补时假定{}呈线性作用，其曲线或各水平的效应会偏向直线。请与完整观测的结果对照。"
    ),
    "The groups of {} were imputed for some rows, so those rows are in the wrong ones. Leave that "
    "column out of the imputation.": (
        "部分观测的分组{}由插补得到，所属组别并不可靠。请勿插补该变量。"
    ),
    "Imputing within levels parted the rows of each {}, so its gaps were filled without its other "
    "values, and the estimates may be badly biased. Impute only within columns that are the same "
    "in all of its rows.": (
        "分层插补拆开了同一{}的各条观测，插补时未用到其余取值，估计可能严重有偏。"
        "请仅按组内不变的变量分层。"
    ),
    "The rows were chosen after they were imputed. If a relation differs in the rows that are left "
    "out, the estimates are drawn towards theirs.": (
        "观测是在插补之后筛选的。若被排除的观测中变量间的关系不同，估计值会向其偏移。"
    ),
    "The imputation also learned from the rows that are left out here, so the estimates are drawn "
    "towards theirs. Impute with the same {}.": (
        "插补时也使用了此处排除的观测，估计值会向其偏移。请在插补时使用相同的{}。"
    ),
    "{} has no value in one level of {}. The data cannot tell what to impute there, so the "
    "estimates for that level are guesses with errors that are too small.": (
        "{}在{}的某一水平下全部缺失，数据无法为其插补提供依据，该水平的估计不可靠，标准误偏小。"
    ),
    "The imputation takes every row's count to say as much, whatever its exposure or trials. "
    "Where those differ widely, the estimates are biased. Compare them with those of the complete "
    "rows.": (
        "插补时未按暴露量或试验次数区分各观测的信息量，二者相差悬殊时估计有偏。"
        "请与完整观测的结果对照。"
    ),
    "The imputation did not use the response as this model does, so the estimates are biased. "
    "Impute with {} among the columns.": (
        "插补时因变量的形式与本模型不一致，估计因而有偏。请将{}纳入插补。"
    ),
    "most rows dropped": "多数观测被剔除",
    "not converged": "未收敛",
    "overdispersion": "过度离散",
    "penalised": "惩罚估计",
    "weights taken as sampling weights": "权重按抽样权重处理",
    "aliased columns": "完全共线",
    "variance on a boundary": "方差位于边界",
    "restricted smooth": "平滑项受限",
    "biased by short groups": "组内观测过少导致偏倚",
    "separation": "分离",
    "few clusters": "聚类数过少",
    "an effect for each cluster": "每个聚类各有一个效应",
    "perfect fit": "完全拟合",
    "imputed without the model's terms": "插补未包含模型的各项",
    "Without those rows, the fit is about the others. For estimates and tests that use them, "
    "impute the gaps, with surefit.impute or --impute. Where a gap means something, such as "
    "never or none, say what with where(missing(column), value, column). fill(column) puts in "
    "the mean, which suits prediction but can bias every estimate. Leaving the column out no "
    "longer adjusts for it.": (
        "剔除后，结果仅适用于其余观测。如需在估计和检验中利用这些观测，"
        "请用 surefit.impute 或 --impute 进行多重插补。若缺失本身有含义（如“从不”或“无”），"
        "请用 where(missing(column), value, column) 指明。fill(column) 以均值填补，适合预测，"
        "但可能使所有估计有偏。若删去该变量，则不再对其调整。"
    ),
}
