"""Found terms, surfaces and cross-validation."""

PHRASES = {
    "{} with terms found from the data": "{}（各项由数据自动选出）",
    "The terms that were found": "自动选出的项",
    "Found term": "自动选出的项",
    "Share": "占比",
    "Table": "取值表",
    "{} knots": "{}个节点",
    ", gaps": "，含缺失",
    "{} smaller terms": "{}个较次要的项",
    "Not shown: {}, which importance() lists.": "未列出：{}，可用importance()查看。",
    "Not shown: {:,} smaller ones": "未显示：{:,}个较次要的项",
    " The {} most important are shown.": "仅显示最重要的{}项。",
    "No effect was found for {}.": "未发现效应的变量：{}。",
    "Left out: {}.": "未纳入：{}。",
    "the same as an ordinary term": "与某个普通项相同",
    "Each segment's found terms are in its own fit, fits[group].": (
        "各分组自动选出的项见其各自的模型fits[group]。"
    ),
    "Where it is missing: {}": "缺失时：{}",
    "Rows with the same predictors nearly always have the same response, so the terms and "
    "the intervals count them as copies of {:,} distinct rows.": (
        "自变量相同的观测几乎总有相同的因变量，因此选项和置信区间将其视为{:,}个不同观测的副本。"
    ),
    "Rows that are copies of each other were kept together.": "互为副本的观测位于同一折。",
    "The terms that auto() found are not listed, and get no p-values.": (
        "auto()选出的项未列出，也不给出P值。"
    ),
    "A row is flagged if its predicted chance is above the threshold.": (
        "预测概率高于阈值的观测判为阳性。"
    ),
    "Confusion": "混淆矩阵",
    "The accuracy and the confusion are at a threshold of {:g}.": "准确率和混淆矩阵的阈值为{:g}。",
    "Threshold": "阈值",
    "Sensitivity": "灵敏度",
    "Specificity": "特异度",
    "Precision": "阳性预测值",
    "Flagged": "判为阳性的比例",
    "constant": "为常数",
    "repeats {}": "与{}重复",
    "Importance of the terms": "各项的重要性",
    "share of the terms' variance": "占各项方差之和的比例",
    "Each term's standard deviation over the rows is on the scale of the link.": (
        "各项在所有观测上的标准差以连接函数的尺度表示。"
    ),
    "The terms and the intervals allow for a dispersion of {}.": (
        "项的选择和置信区间已按离散参数{}校正。"
    ),
    "Terms that were found from the data get no p-values.": "由数据选出的项不给出P值。",
    "The terms were chosen on these rows, so they get no p-values, and the measures of fit "
    "flatter them. Cross-validation gives fair ones.": (
        "各项由这些观测选出，因此不给出P值，拟合指标也偏乐观。交叉验证可给出公允的指标。"
    ),
    "a column may give the response away": "某列可能泄露因变量",
    "{} alone explains {:.0%} of the response or of its zeros, so it may give it away. "
    "If it is not known at the time of predicting, leave it out.": (
        "仅{}一列即可解释因变量（或其是否为零）的{:.0%}，可能存在信息泄露。若预测时尚不知道该列，请将其排除。"
    ),
    "Between the listed values of a number, interpolate the logarithm of the relativity. "
    "Beyond them it is flat.": (
        "数值变量在所列取值之间时，对费率系数的对数作线性插值；超出范围时保持不变。"
    ),
    "clusters in small blocks": "聚类所在区组较小",
    "Mean deviance": "平均偏差",
    "Blank: no rows nearby": "空白处附近没有观测",
    "risk score": "风险评分",
    "Each measure is on held-out rows, {:,} in {} folds. Its error comes from how the folds "
    "differ.": "各指标均在留出的观测上计算（共{:,}个，分{}折），其误差由各折之间的差异得出。",
    "In {}, a level that the other folds lack was scored as the reference.": (
        "有{}的某个水平未在其他折中出现，按参照水平计算。"
    ),
    "The other folds gave no prediction for {}.": "其他折未能对{}给出预测。",
    "The rows of each group of {} were kept together.": "按{}分组，同组观测位于同一折。",
}
